import json

import bson

from memorix_data.storage.codec import decode_all, encode


def test_what_comes_before_a_deep_reference_is_not_decoded_again_for_each_level(monkeypatch):
    value = {"large": {"text": "x" * 100_000, "n": 2**40}, "reference": {"z": 2, "$ref": "a", "$id": 1}}
    for _ in range(60):
        value = {"within": value}
    document, sizes, decode = encode(value), [], bson.decode
    monkeypatch.setattr(bson, "decode", lambda raw, options: sizes.append(len(raw)) or decode(raw, options))
    assert json.dumps(decode_all([document])) == json.dumps([value])
    assert 0 < sum(sizes) < len(document.raw)
