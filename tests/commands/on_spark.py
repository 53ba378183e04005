"""The fleet job on a real Spark cluster: a master and two workers, on loopback.

`make test-spark` runs this; `make test` does not.
"""
import json
import os
from pathlib import Path

from harness import HOTWELD, ROOT, compile_program, hotweld, run

SPARK = Path(os.environ["SPARK_ENV"])

SOURCE = """
#include <stdlib.h>
__attribute__((noinline)) long step(long n) { return n % 2 ? 3 * n + 1 : n / 2; }
int main(int argc, char **argv)
{
    long steps = 0;
    for (long start = atol(argv[1]), i = start; i < start + 300000; i++)
        for (long n = i; n > 1; n = step(n))
            steps++;
    return steps == 0;
}
"""


def submit(folder, *arguments, **options):
    settings = {"spark.cores.max": 2, "spark.scheduler.minRegisteredResourcesRatio": 1,
                "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
                "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false",
                "spark.eventLog.enabled": "true", "spark.eventLog.dir": folder,
                "spark.eventLog.compress": "false", "spark.eventLog.rolling.enabled": "false"}
    environment = os.environ | {
        "PATH": f"{SPARK / 'bin'}:{os.environ['PATH']}", "JAVA_HOME": str(SPARK / "lib" / "jvm"),
        "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
    return run(SPARK / "bin" / "spark-submit", "--master", "local-cluster[2,1,1024]",
               *(word for item in settings.items() for word in ("--conf", "%s=%s" % item)),
               ROOT / "examples" / "spark" / "fleet.py", "--hotweld", HOTWELD, *arguments,
               env=environment, cwd=folder, timeout=600, **options)


def test_two_workers_give_the_result_of_one_local_run(tmp_path):
    (tmp_path / "app.c").write_text(SOURCE)
    program = compile_program(tmp_path / "app", tmp_path / "app.c")
    recordings = [tmp_path / "fleet" / f"rack {host % 2}" / f"{host}.data" for host in range(10)]
    for host, recording in enumerate(recordings):
        recording.parent.mkdir(parents=True, exist_ok=True)
        hotweld("record", "-o", recording, "--", program, 1000**(host % 3))
    link = tmp_path / "current #1"
    link.symlink_to(program)
    hotweld("convert", link, *(f"-p={recording}" for recording in recordings),
            "-o", tmp_path / "local.fdata", "-w", tmp_path / "local.yaml")

    submit(tmp_path, link, tmp_path / "fleet", "-o", "spark.fdata", "--", "-w", "spark.yaml")

    for suffix in ("fdata", "yaml"):
        result = (tmp_path / f"spark.{suffix}").read_text()
        assert "step" in result and result == (tmp_path / f"local.{suffix}").read_text()
    events = map(json.loads, next(tmp_path.glob("app-*")).read_text().splitlines())
    tasks = [event for event in events if event["Event"] == "SparkListenerTaskEnd"]
    assert {task["Task Info"]["Executor ID"] for task in tasks} == {"0", "1"}
    assert sum(task["Stage ID"] == 0 for task in tasks) == len(recordings)
