"""What a model is shown. Pure: nothing here reads, writes or changes a log.

Each stage is made from the one before it:

    Snapshot        the conversation at one point of its log             agent/inputs/loader.py
    InputSpec       all else that the input depends on, and its budgets  spec.py
    SelectedInput   the groups of turns that stay, and those that leave  groups.py, selection.py
    RenderedInput   the turns in order, and the account of each record   rendering.py
    ReadyInput      that, after any compaction that it needed            agent/inputs/pipeline.py

`recalling` says what may come back of the records that have left, and words it.
`lookback` says how far back the records must go, and `windowing` where a window starts. `planning`
says what to compact of a `SelectedInput`, and `summarizing` words a summariser's requests. After a
provider's refusal, `learning` says what to try, and `withholding` takes the offending items out.
`accounting`, `blocks` and `differences` write down what was sent. `stretches` cuts up a log that is
too long to hold.
"""
