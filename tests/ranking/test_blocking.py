import pyarrow as pa
import pytest

from newsmill.ranking.rules import RuleSettings
from newsmill.ranking.steering.blocking import COLUMNS, broken_rules


@pytest.mark.parametrize(
    ("rules", "article", "expected"),
    [
        ({"blocked_ids": [7]}, {}, "blocked_ids"),
        ({"blocked_labels": ["ADVERT"]}, {"genres": [None, "Advert"]}, "blocked_labels"),
        ({"blocked_labels": ["advert"]}, {"genres": ["adverts"]}, None),
        ({"blocked_labels": ["Κύπρος"]}, {"places": ["ΚΎΠΡΟΣ"]}, "blocked_labels"),
        ({"languages": ["DE"]}, {"language": "de-AT"}, None),
        ({"languages": ["de"]}, {"language": "den"}, "languages"),
        ({"languages": ["de-AT"]}, {"language": "de"}, "languages"),
        ({"regions": ["wales"]}, {"places": ["Kent"], "areas": ["Wales"]}, None),
        ({"regions": ["wales"]}, {"places": ["Kent"], "keywords": ["Wales"]}, "regions"),
        ({"regions": ["wales"], "languages": ["de"]}, {"places": []}, None),
        ({"blocked_ids": [7], "languages": ["de"]}, {"language": "fr"}, "blocked_ids"),
    ],
)
def test_the_first_broken_rule_is_named_and_the_unlabelled_pass(rules, article, expected):
    rows = [{"article_id": "7", **article}, {"article_id": "bare"}] * 2
    # Spark's batches may be slices.
    batch = pa.RecordBatch.from_pylist(rows, COLUMNS).slice(1)
    assert broken_rules(batch, RuleSettings(**rules)).to_pylist() == [None, expected, None]
