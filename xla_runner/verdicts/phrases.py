"""Names and numbers as verdicts and reports write them."""

from xla_runner.proto.report_pb2 import Output


def output_name(output: Output) -> str:
    index = f" {{{','.join(map(str, output.index))}}}" if output.index else ""
    device = f" on device {output.device}" if output.HasField("device") else ""
    return f"{output.name or 'output' + index} {output.shape}{device}"


def percent(share: float) -> str:
    """With two digits, for a share below 1."""
    return f"{share:.1e}" if share < 1e-6 else f"{float(f'{100 * share:.2g}'):f}".rstrip("0").rstrip(".") + "%"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}" if 10 <= ratio < 1e6 else f"{ratio:.2g}"
