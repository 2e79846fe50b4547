#!lua flags=allow-oom
call('SET', home .. 'id', ARGV[1], 'NX')
return call('GET', home .. 'id')
