import pytest

from napari_pcle_sr import InputError
from napari_pcle_sr.batch.cluster import connect_to_cluster


def test_tls_without_a_certificate_is_refused_before_connecting():
    with pytest.raises(InputError, match="CLIENT__CERT"), connect_to_cluster("tls://127.0.0.1:0"):
        pass
