"""Checks traces against Perfetto's own schema, and its rules for tracks, slices, flows and counters.

Usage: check_perfetto.py BUILD_FOLDER
"""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent

WEIR_EXTENSION = 7487

Message: TypeAlias = Any  # Perfetto's messages come without types.


@dataclass
class Slice:
    track: int
    name: str
    begin: int
    end: int = 0
    parents: list[str] = field(default_factory=list)
    arguments: dict[str, int] = field(default_factory=dict)


def require(condition: object, rule: str, packet: object = "") -> None:
    if not condition:
        raise AssertionError(f"{rule}\n{packet}")


def check_schema(message: Message) -> None:
    extensions = message.DESCRIPTOR.extension_ranges
    for unknown in UnknownFieldSet(message):
        number = unknown.field_number
        is_extension = any(first <= number < end for first, end in extensions)
        require(number == WEIR_EXTENSION and is_extension, f"field {number} is not in the schema", message)
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for inner in value if descriptor.is_repeated else [value]:
                check_schema(inner)
        elif descriptor.type == descriptor.TYPE_STRING:
            require(isinstance(value, str), "a string must be UTF-8", message)


class Timeline:
    """Reads a trace as Perfetto does: definitions in the order of the file, and events by their times."""

    def __init__(self, content: bytes) -> None:
        self.tracks: dict[int, Message] = {}
        self.slices: list[Slice] = []
        self.arrows: list[tuple[Slice, Slice]] = []
        self.counters: dict[str, list[int]] = defaultdict(list)
        self._names: dict[int, str] = {}
        self._open: dict[int, list[Slice]] = defaultdict(list)
        self._flows: dict[int, Slice | None] = {}

        trace = Trace.FromString(content)
        check_schema(trace)
        require(trace.packet[0].sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED, "clear first")
        for packet in trace.packet:
            self._define(packet)
        events = (packet for packet in trace.packet if packet.HasField("track_event"))
        for packet in sorted(events, key=lambda packet: packet.timestamp):
            self._apply(packet.timestamp, packet.track_event)
        require(not any(self._open.values()), "every slice must end")

    def _define(self, packet: Message) -> None:
        require(packet.trusted_packet_sequence_id == 1, "interned names belong to one sequence", packet)
        for name in packet.interned_data.event_names:
            require(name.iid > 0 and name.iid not in self._names, "an interned id is new and not 0", packet)
            self._names[name.iid] = name.name
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            require(track.uuid > 0 and track.uuid not in self.tracks, "a track's uuid is new", packet)
            require(not track.parent_uuid or track.parent_uuid in self.tracks, "parents come first", packet)
            self.tracks[track.uuid] = track
        if not packet.HasField("track_event"):
            return
        event = packet.track_event
        require(packet.HasField("timestamp"), "an event has a time", packet)
        require(event.track_uuid in self.tracks, "a track is described before its events", packet)
        is_counter = event.type == TrackEvent.TYPE_COUNTER
        require(self.tracks[event.track_uuid].HasField("counter") == is_counter, "counters alone", packet)
        require(event.HasField("counter_value") == is_counter, "a counter has a value", packet)
        if event.HasField("name_iid"):
            require(event.name_iid in self._names, "a name is interned before its use", packet)
            require(packet.sequence_flags & TracePacket.SEQ_NEEDS_INCREMENTAL_STATE, "say so", packet)

    def _apply(self, time: int, event: Message) -> None:
        stack = self._open[event.track_uuid]
        if event.type == TrackEvent.TYPE_COUNTER:
            self.counters[self.tracks[event.track_uuid].name].append(event.counter_value)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            require(stack, "an end needs a begin", event)
            stack.pop().end = time
        elif event.type == TrackEvent.TYPE_SLICE_BEGIN:
            new = Slice(event.track_uuid, event.name or self._names[event.name_iid], time)
            new.parents = [outer.name for outer in stack]
            new.arguments = {each.name: each.uint_value for each in event.debug_annotations}
            stack.append(new)
            self.slices.append(new)
            self._connect(new, event)

    def _connect(self, new: Slice, event: Message) -> None:
        for flow in event.terminating_flow_ids:
            start = self._flows.get(flow)
            if start is None:
                raise AssertionError(f"a flow ends once, after it began\n{event}")
            self.arrows.append((start, new))
            self._flows[flow] = None
        for flow in event.flow_ids:
            require(flow not in self._flows, "a flow's id is new", event)
            self._flows[flow] = new

    def in_group(self, group: str) -> list[Slice]:
        return [
            each for each in self.slices if group in self.tracks[self.tracks[each.track].parent_uuid].name
        ]


class PerfettoTest(unittest.TestCase):
    build: Path
    contents: dict[str, bytes]
    timelines: dict[str, Timeline]
    summaries: dict[str, Any]
    piece: Timeline

    @classmethod
    def setUpClass(cls) -> None:
        cls.contents, cls.timelines, cls.summaries = {}, {}, {}
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([cls.build / "tests" / "perfetto_samples", folder], check=True, timeout=60)
            weir = cls.build / "bin" / "weir"
            spread = Path(folder) / "spread"
            spread.mkdir()
            samples = cls.build / "tests" / "perfetto_samples"
            subprocess.run([weir, "launch", "-n", "2", "--", samples, spread], check=True, timeout=60)
            merge = ["trace", "merge", str(spread / "mixed.trace"), "-o", f"{folder}/merged.trace"]
            subprocess.run([weir, *merge], check=True, timeout=60)
            cls.piece = Timeline((spread / "mixed.rank1.trace").read_bytes())
            for name in ("mixed", "cheap", "merged"):
                path = Path(folder) / f"{name}.trace"
                command = [str(weir), "trace", "summary", "--json", str(path)]
                cls.summaries[name] = json.loads(subprocess.check_output(command, timeout=60))
                cls.contents[name] = path.read_bytes()
                cls.timelines[name] = Timeline(cls.contents[name])

    def test_slices_have_the_firings_and_the_time_of_the_summary(self) -> None:
        for name, timeline in self.timelines.items():
            runs = [each for each in timeline.in_group("Firings") if not each.parents]
            for actor in self.summaries[name]["actors"]:
                own = [run for run in runs if run.name == actor["name"]]
                self.assertEqual(sum(run.arguments.get("firings", 1) for run in own), actor["firings"])
                seconds = 1e-9 * sum(run.end - run.begin for run in own) / actor["replicas"]
                self.assertAlmostEqual(seconds, actor["busy_seconds"], places=8)

    def test_tasks_say_their_step_and_micro_batch_and_hold_ranges_and_kernels(self) -> None:
        slices = self.timelines["mixed"].slices
        marks = [each.arguments for each in slices if each.name == "stage1.backward"]
        self.assertEqual(
            marks, [{"step": step, "micro_batch": piece} for step in range(3) for piece in (0, 1)]
        )
        fused = "sweep{program=t0: f32 = mul(x0, x1); t1: f32 = tanh(t0); return t1}(f32[4], f32[])"
        nests = {tuple(each.parents) for each in slices if each.name == fused}
        self.assertEqual(nests, {(f"stage{n}.forward", "model", f"model/layer{n}") for n in (0, 1)})
        self.assertEqual(sum(each.name == "transfer: output(f32[8])" for each in slices), 3)

    def test_arrows_lead_from_producers_to_consumers(self) -> None:
        for timeline in self.timelines.values():
            for start, end in timeline.arrows:
                self.assertLessEqual(start.end, end.begin)
        arrows = self.timelines["mixed"].arrows
        pairs = Counter((start.name, end.name) for start, end in arrows)
        self.assertEqual(pairs["slow", "pack(8)"], 24)
        crossing = [
            pair for pair in arrows if (pair[0].name, pair[1].name) == ("stage0.forward", "stage1.forward")
        ]
        self.assertEqual(len(crossing), 6)
        for start, end in crossing:
            self.assertEqual(start.arguments, end.arguments)
        name = '堰"</script>\\xff'
        edges = {
            ("count", name),
            ("count", "add"),
            (name, "add"),
            ("add", "odd.call"),
            ("odd.call", "odd"),
            ("odd", "end"),
        }
        self.assertEqual({(start.name, end.name) for start, end in self.timelines["cheap"].arrows}, edges)

    def test_each_register_has_a_counter_within_its_depth(self) -> None:
        for name, timeline in self.timelines.items():
            for register in self.summaries[name]["registers"]:
                values = timeline.counters[f"{register['name']} (depth {register['depth']})"]
                self.assertEqual(max(values), register["peak_occupancy"])
                self.assertLessEqual(max(values), register["depth"])

    def test_waits_name_their_cause_and_never_overlap(self) -> None:
        waits = self.timelines["mixed"].in_group("Waits")
        self.assertEqual([wait for wait in waits if wait.parents], [])
        self.assertLessEqual({'no room in "count"', 'no input on "slow"'}, {wait.name for wait in waits})

    def test_each_rank_is_a_process_and_arrows_cross_between_them(self) -> None:
        def process_of(timeline: Timeline, run: Slice) -> str:
            group = timeline.tracks[timeline.tracks[run.track].parent_uuid]
            return str(timeline.tracks[group.parent_uuid].process.process_name)

        merged = self.timelines["merged"]
        homes = {run.name: process_of(merged, run) for run in merged.in_group("Firings")}
        self.assertEqual((homes["stage0.forward"], homes["stage1.forward"]), ("rank 0", "rank 1"))
        crossing = [pair for pair in merged.arrows if homes[pair[0].name] != homes[pair[1].name]]
        self.assertEqual({(start.name[:4], end.name[:7]) for start, end in crossing}, {("send", "receive")})
        self.assertEqual({process_of(self.piece, run) for run in self.piece.slices}, {"rank 1"})

    def test_the_checks_notice_a_broken_trace(self) -> None:
        for kind, complaint in (
            (TrackEvent.TYPE_SLICE_END, "must end"),
            (TrackEvent.TYPE_UNSPECIFIED, "track"),
        ):
            trace = Trace.FromString(self.contents["mixed"])
            del trace.packet[
                max(
                    n
                    for n, packet in enumerate(trace.packet)
                    if packet.track_event.type == kind and not packet.HasField("interned_data")
                )
            ]
            with self.assertRaisesRegex(AssertionError, re.escape(complaint)):
                Timeline(trace.SerializeToString())


if __name__ == "__main__":
    PerfettoTest.build = Path(sys.argv[1])
    unittest.main(argv=sys.argv[:1])
