from memorix_client import Client
from tests.services.work.queues import PACK, things


def test_queues_are_listed_with_their_errors_and_retried(memorix, server, org):
    assert "No skill has claimed" in memorix("work").stdout
    wanted = {"object_type": "things", "content_type": "analysis", "source": "snapshots"}
    with Client(server.url, org=org) as client:
        client.ensure(PACK)
        client.batch(things("a"))
        for _ in range(5):
            [task] = client.claim(**wanted, variant="size", lease_seconds=0.001, wait=20)["items"]
        client.fail_task(task["lease"], "no \x1b[31msize")
        client.claim(**wanted, variant="age")

    lines = [" ".join(line.split()) for line in memorix("work").stdout.splitlines()]
    assert {"things/analysis/age snapshots 0 1 0", "things/analysis/size snapshots 0 0 1"} < set(lines)
    assert r"s/k/a (parked): no \x1b[31msize" in lines
    assert "Say which" in memorix("work", "things/analysis", "--retry", status=1).stderr
    assert "no queue" in memorix("work", "things/story", status=1).stderr
    assert memorix.json("work", "things/analysis/size", "--retry", "--id", "s/k/b") == {"retried": 0}
    assert memorix("work", "things/analysis/size", "--retry").stdout == "Freed 1 parked subject.\n"
    assert [each["pending"] for each in memorix.json("work", "things/analysis/size")] == [1]
