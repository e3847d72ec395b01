import os

from memorix_client import Client


def urgency(inputs):
    [ticket] = inputs
    return {"level": "high" if ticket["data"]["hours"] > 24 else "low"}


queue = {"object_type": "tickets", "content_type": "analysis", "variant": "urgency"}
with Client(os.environ["MEMORIX_URL"], org=os.environ["MEMORIX_ORG"], caller="triage") as client:
    print(client.run_skill(urgency, **queue, source="snapshots", until_done=True))
