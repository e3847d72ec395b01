"""Reading files of any format as payloads. Libraries parse them; the pack types their cells."""
