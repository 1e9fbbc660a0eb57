"""An HTTP server on an event loop: `event_loop.py UPSTREAM_ADDRESS`.

`/via/PATH` asks the upstream for the rest of the path, and `/block` sleeps on the loop itself.
"""

import asyncio
import sys
import time


async def ask_upstream(path: bytes) -> None:
    host, port = sys.argv[1].split(":")
    reader, writer = await asyncio.open_connection(host, int(port))
    writer.write(b"GET %s HTTP/1.1\r\n\r\n" % path)
    await reader.readuntil(b"\r\n\r\n")
    writer.close()


def block() -> None:
    time.sleep(0.3)


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while line := await reader.readline():
        await reader.readuntil(b"\r\n\r\n")
        path = line.split()[1]
        if path.startswith(b"/via/"):
            await ask_upstream(path.removeprefix(b"/via"))
        elif path == b"/block":
            block()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0)
    print(f"address 127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


asyncio.run(main())
