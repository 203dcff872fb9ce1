"""The simulators' bytes, against the makers' documented exchanges and an independent client."""

import subprocess
import sys
import time

import pytest

from simulators.devices.bench import Bench
from simulators.devices.kurios import KuriosSimulator
from simulators.devices.sc10 import SC10Simulator
from simulators.devices.varispec import VariSpecSimulator

EXCHANGES = {
    VariSpecSimulator: [
        (b"W ?\r", b"W ?\rW  550.00\r"),
        (b"W 612.50\r", b"W 612.50\r"),
        (b"V?\r", b"V?\rv   117  400.00  720.00 99999\r"),
        (b"@!", b"@C!>"),
        (b"W 900\r@", b"W 900\r@c"),
        (b"R ?\r", b"R ?\rr    12\r"),
        (b"R 1\rD460,0\rD 540\r@", b"R 1\rD460,0\rD 540\r@G"),
        (b"D?\r", b"D?\rd     2\rD  460.00\rD  540.00\r"),
        (b"B 1\rP 1\r", b"B 1\rP 1\r"),
        (b"P >\r", b"P >\r"),
        (b"W?\r", b"W?\r460.00\r"),
        (b"V?\r", b"V?\r117 400.00 720.00 99999\r"),
        (b"B 2\r", b"B 2\rb     2\r"),
        (b"G1\r", b"G1\rg     1\r"),
        (b"W 5\x1b", b"W 5\x1b"),
    ],
    KuriosSimulator: [
        (b"WL?\r", b"WL=550.000\r>"),
        (b"SP?\r", b"WLmax=730.000\rWLmin=420.000\r>"),
        (b"OH?\r", b"OH=271\r>"),
        (b"\r", b"CMD_NOT_DEFINED\r>"),
        (b"WL=900\r", b"CMD_ARG_RANGE_ERR\r>"),
        (b"SS?\r", b"SS=0\r>"),
        (b"SS=3 650 100 8\rSS3?\r", b">SS3=650.000 100 8\r>"),
        (b"DS=1\rSL?\r", b">SL=2\r>"),
    ],
    SC10Simulator: [
        (b"ens?\r", b"ens?\r0\r> "),
        (b"mode=1\r", b"mode=1\r> "),
        (b"ens\r", b"ens\r> "),
        (b"closed?\r", b"closed?\r0\r> "),
        (b"ENS\r", b"ENS\rCommand error CMD_NOT_DEFINED\r> "),
    ],
}


@pytest.mark.parametrize("simulator", EXCHANGES)
def test_documented_exchanges(simulator):
    device = simulator(Bench(speed=1e9))
    for sent, expected in EXCHANGES[simulator]:
        assert device.receive(sent) == expected


def test_varispec_queues_commands_while_it_initializes():
    device = VariSpecSimulator(Bench(speed=200), cold=True)
    assert device.receive(b"@I 1\rI ?\r!") == b"@@I 1\rI ?\r!<"
    time.sleep(0.2)
    assert device.receive(b"") == b"i     1\r"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_plico_drives_the_kurios():
    from plico_motor_server.devices.KURIOSVB1_thorlabs import TunableFilter

    command = [sys.executable, "-m", "hypersweep", "simulate", "device", "kurios"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = process.stdout.readline().strip()
            client = TunableFilter(
                "filter", type("Port", (), {"port_name": lambda self: port})(), 115200
            )
            client.move_to(1, 600)
            assert client.position(1) == 600
            assert "KURIOS-VB1" in str(client.get_id())
            client.disconnect()
        finally:
            process.terminate()
