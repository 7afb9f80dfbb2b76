"""spark-submit jobs/topic_entities.py -w WAREHOUSE [--run ID]"""

from newsmill.cli import submit

if __name__ == "__main__":
    submit.job("topic_entities")
