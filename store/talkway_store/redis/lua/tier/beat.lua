#!lua flags=allow-oom
-- It never falls, or a clock that was set back would pass for lost data.
local beat = math.max(now(), (call('GET', home .. 'beat') or 0) + 1)
call('SET', home .. 'beat', string.format('%.0f', beat))
