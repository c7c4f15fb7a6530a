from services.crashes import Crashes
from services.runs import json_lines


class TestJsonl(Crashes):
    def egress(self):
        return {"sink": "jsonl", "path": "out.jsonl"}

    def stored(self):
        text = (self.folder / "out.jsonl").read_text()
        assert text.endswith("\n")
        return json_lines(text)
