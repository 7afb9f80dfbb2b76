"""spark-submit jobs/placement_lists.py -w WAREHOUSE [--run ID]"""

from newsmill.cli import submit

if __name__ == "__main__":
    submit.job("placement_lists")
