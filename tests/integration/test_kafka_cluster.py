from contextlib import closing

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import ConfigResource

from newsmill.queues.cluster import NEWS


def test_a_topic_is_created_once_and_keeps_messages_as_long_as_the_settings_say(kafka):
    cluster = kafka.cluster()
    cluster.create([NEWS])
    cluster.create([NEWS], partitions=5)
    admin, name = cluster.admin(), cluster.name(NEWS)
    assert len(admin.list_topics(timeout=30).topics[name].partitions) == 2
    (answer,) = admin.describe_configs([ConfigResource("topic", name)]).values()
    assert answer.result()["retention.ms"].value == str(72 * 3_600_000)


def test_every_partition_of_a_new_topic_answers_at_once(kafka):
    # A broker takes a while to open this many logs, and confirms the topic before it has.
    cluster, partitions = kafka.cluster(), 100
    with closing(cluster.consumer("test")) as consumer:
        cluster.create([NEWS], partitions)
        asked = [TopicPartition(cluster.name(NEWS), n, OFFSET_END) for n in range(partitions)]
        answers = consumer.offsets_for_times(asked, timeout=30)
    assert [(answer.error, answer.offset) for answer in answers] == [(None, 0)] * partitions
