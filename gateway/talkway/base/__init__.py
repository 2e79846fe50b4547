"""The lowest layer: time, ids, tasks, logs and text. It knows no rule of a conversation."""
