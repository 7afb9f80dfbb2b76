"""spark-submit jobs/story_centres.py -w WAREHOUSE [--run ID]"""

from newsmill.cli import submit

if __name__ == "__main__":
    submit.job("story_centres")
