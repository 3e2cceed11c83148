from hsim_dist.formats.options import TableOptions
from hsim_dist.formats.tables.reading import read_table


def read(source, *distances, **options):
    return read_table(source, TableOptions(**options), distances)


def content(source, *distances, **options):
    table = read(source, *distances, **options)
    assert table.values.flags.c_contiguous
    return table.leaves, table.values.tolist()
