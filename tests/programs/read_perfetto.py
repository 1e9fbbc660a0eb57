"""Prints a Perfetto trace as JSON, read by Perfetto's own definitions: a line for each packet."""

import json
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
if trace.ByteSize() != size:
    sys.exit("the trace has fields that Perfetto does not know")
for packet in trace.packet:
    for interned in packet.interned_data.debug_annotation_string_values:
        print(json.dumps({"iid": str(interned.iid), "text": interned.str.decode()}))
    print(MessageToJson(packet, preserving_proto_field_name=True, indent=None))
