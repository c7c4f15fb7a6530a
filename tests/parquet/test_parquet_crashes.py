from parquet.lakes import rows
from services.crashes import Crashes


class TestCrashes(Crashes):
    def egress(self):
        return {"sink": "parquet", "path": "lake", "partition_by": "hour", "roll_every": "50 ms"}

    def stored(self):
        return rows(self.folder / "lake")
