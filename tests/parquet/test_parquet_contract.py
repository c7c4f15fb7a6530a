import pyarrow.parquet as pq
from desflow.testing import FileSinkContract
from desflow_parquet import ParquetEgress
from pyarrow import fs


class TestLocal(FileSinkContract):
    def make_sink(self):
        return ParquetEgress(self.folder / "lake", telemetry=True)

    def stored(self):
        return pq.read_table(self.folder / "lake").to_pylist()


class TestPartitionedAndRolling(TestLocal):
    def make_sink(self):
        return ParquetEgress(self.folder / "lake", partition_by="hour", roll_every=0)


class TestAnyFilesystem(TestLocal):
    def make_sink(self):
        subtree = fs.SubTreeFileSystem(str(self.folder), fs.LocalFileSystem())
        return ParquetEgress("lake", filesystem=subtree)
