import json
from dataclasses import fields

import numpy as np
import pytest

from napari_pcle_sr import InputError, Options
from napari_pcle_sr.batch.options import ConversionOptions
from napari_pcle_sr.batch.resume_keys import compute_resume_keys, list_stored_values
from napari_pcle_sr.io.load_options import LoadOptions


def test_every_option_but_the_device_is_stored():
    names = {
        "method",
        "boxes",
        *LoadOptions.model_fields,
        *(field.name for field in fields(Options)),
    }
    assert list_stored_values(ConversionOptions()).keys() == names - {"device"}


def test_key_holds_only_options_that_differ_from_their_default():
    conversion = ConversionOptions("cart", Options("cpu", scale=2), LoadOptions(kind="raw"))
    stored = json.loads(compute_resume_keys(conversion, [])[2])["options"]
    assert stored == {"method": "cart", "scale": 2, "kind": "raw"}


def test_option_unknown_to_version_1_matches_no_version_1_record():
    conversion = ConversionOptions(load_options=LoadOptions(whole_frame=True))
    assert compute_resume_keys(conversion, []).keys() == {2}


def test_array_option_is_rejected():
    conversion = ConversionOptions(load_options=LoadOptions(mask=np.ones((8, 8))))
    with pytest.raises(InputError, match="not arrays"):
        compute_resume_keys(conversion, [])
