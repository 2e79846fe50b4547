#!lua flags=no-writes
return { call('GET', ARGV[1] .. '/checkpoint'), base_of(ARGV[1]) }
