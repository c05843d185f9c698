"""Files and data frames as batches of numbers, text and times.

A source (`delimited`, `frames`, `excel`, `svmlight`) finds the header and yields raw cells.
`Table` gives each column a kind and converts the cells, in one way for all sources.
"""

from sparsestream.io.names import Names
from sparsestream.io.options import Decisions, ReadOptions
from sparsestream.io.source import Batch
from sparsestream.io.table import Table, read_table

__all__ = ["Batch", "Decisions", "Names", "ReadOptions", "Table", "read_table"]
