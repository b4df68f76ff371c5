"""Checksums of files."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from d4conv import checksums


@given(st.binary(max_size=40), st.integers(0, 45) | st.just(2**63), st.integers(0, 9), st.integers(1, 9))
def test_a_file_has_the_checksum_of_its_bytes_outside_the_skipped_ones(content, start, count, at_once):
    path = Path("file")
    path.write_bytes(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checksums, "_READ_BYTES", at_once)
        assert checksums.of_file(path) == checksums.of_bytes(content)
        found = checksums.of_file(path, range(start, start + count))
    assert found == checksums.of_bytes(content[:start] + content[start + count :])
