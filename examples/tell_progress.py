"""Answers the function `tell-progress` of a running demo: python examples/tell_progress.py [URL]"""

import sys

from memorix_client import Client


def tell_progress(reads):
    """A real skill would hand the records to a language model here."""
    data = {each["contentType"]: each["data"] for each in reads}
    text = f"The project is {data['snapshots']['status']}."
    if days := data.get("analysis", {}).get("slipDays"):
        text += f" It is {abs(days)} days {'late' if days > 0 else 'early'}."
    return {"text": text}


if __name__ == "__main__":
    with Client(*sys.argv[1:], caller="story-skill") as client:
        client.run_skill(tell_progress, agent_id="projects", function_id="tell-progress")
