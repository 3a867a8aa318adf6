"""Which reader an HDF5 dataset gets. The library serves one thread at a time, so it reads only what we cannot."""

from __future__ import annotations

from typing import Any

import numpy as np
from h5py import h5d, h5s, h5t

from navier_eval.formats.hdf5.chunks import DIRECT_FILTERS, DirectChunks
from navier_eval.formats.hdf5.handles import Address
from navier_eval.formats.hdf5.library import LibraryChunks, ThroughLibrary, Virtual
from navier_eval.formats.plain import Plain
from navier_eval.formats.raw import Raw, Unwritten
from navier_eval.formats.streams import File


def storage(label: str, address: Address, dataset: Any, dtype: np.dtype[Any], properties: Any) -> Raw:
    shape, layout = dataset.shape, properties.get_layout()
    if shape is None:
        return Unwritten((0,), dtype)
    if layout == h5d.VIRTUAL:
        return Virtual(label, address, shape, dtype)
    as_numpy = dtype.kind in "biuf" and dtype.itemsize <= 8 and dataset.get_type() == h5t.py_create(dtype, logical=True)
    if layout == h5d.CHUNKED:
        filters = tuple(properties.get_filter(number)[0] for number in range(properties.get_nfilters()))
        direct = as_numpy and DIRECT_FILTERS.issuperset(filters) and _lists_chunks_truly(dataset)
        reader = DirectChunks if direct else LibraryChunks
        return reader(label, address, dataset, dtype, properties.get_chunk(), filters)
    if layout == h5d.CONTIGUOUS and not properties.get_external_count():
        if not dataset.get_storage_size():
            return Unwritten(shape, dtype)
        if as_numpy:
            return Plain(File(address.path), dataset.get_offset(), shape, dtype)
    return ThroughLibrary(address, shape, dtype)


def _lists_chunks_truly(dataset: Any) -> bool:
    """With its newer chunk index, HDF5 lists wrong positions where the one unlimited axis is not the first."""
    limits = dataset.get_space().get_simple_extent_dims(True)
    return bool(limits[0] == h5s.UNLIMITED or limits.count(h5s.UNLIMITED) != 1)
