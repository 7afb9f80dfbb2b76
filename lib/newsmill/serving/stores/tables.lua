-- One release's tables, which are one hash, so that the server keeps or evicts them as a whole.
-- counts.py describes records and rows. The arguments are the token, the call, and then the call's.
local key, taken = KEYS[1], 2

local function take()
  taken = taken + 1
  return ARGV[taken]
end
local function get(field) return redis.call('HGET', key, field) end
local function set(field, value) redis.call('HSET', key, field, value) end
local function count(field) return tonumber(get(field) or 0) end

local function add_edges(row, edges)
  for start = 1, #edges, 12 do
    local sought = edges:sub(start, start + 3)
    local place = row:find(sought, 1, true)
    while place and place % 12 ~= 1 do place = row:find(sought, place + 1, true) end
    if place then
      local old, new = struct.unpack('<d', row, place + 4), struct.unpack('<d', edges, start + 4)
      local total = math.max(old, new) + math.log(1 + 2 ^ -math.abs(old - new)) / math.log(2)
      row = row:sub(1, place + 3) .. struct.pack('<d', total) .. row:sub(place + 12)
    else
      row = row .. edges:sub(start, start + 11)
    end
  end
  return row
end

local function doubles(packed)
  local values = {}
  for place = 1, #packed, 8 do values[#values + 1] = struct.unpack('<d', packed, place) end
  return values
end

local function merged(old, new, half_lives)
  if old[2] > new[2] then old, new = new, old end
  local apart, last, decay = old[2] - new[2], 0, 0
  local parts = { struct.pack('<dddd', new[1], new[2], math.min(old[3], new[3]), math.max(old[4], new[4])) }
  for n, half_life in ipairs(half_lives) do
    if half_life ~= last then last, decay = half_life, 2 ^ (apart / half_life) end
    parts[n + 1] = struct.pack('<d', old[n + 4] * decay + new[n + 4])
  end
  return table.concat(parts)
end

local calls = {}

function calls.read()
  local values = {}
  for n = 3, #ARGV do values[n - 2] = get(ARGV[n]) end
  return values
end

function calls.note()
  while taken < #ARGV do
    local note = take()
    if redis.call('HSETNX', key, 'noted:' .. redis.sha1hex(note), '') == 1 then
      set('note:' .. redis.call('HINCRBY', key, 'notes', 1), note)
    end
  end
  return 1
end

function calls.commit()
  local remembered, half_lives, readers, changed = tonumber(take()), doubles(take()), {}, {}
  for _ = 1, tonumber(take()) do
    local field, old, new = take(), take(), take()
    if (get(field) or '') ~= old then return 0 end
    readers[field] = new
  end
  for field, new in pairs(readers) do set(field, new) end
  for _ = 1, tonumber(take()) do redis.call('HSETNX', key, take(), take()) end
  for _ = 1, tonumber(take()) do
    local field = take()
    set(field, add_edges(get(field), take()))
  end
  for n = 1, tonumber(take()) do
    changed[n] = take()
    set(changed[n], merged(doubles(get(changed[n])), doubles(take()), half_lives))
  end
  if #changed > 0 then
    set('changed:' .. redis.call('HINCRBY', key, 'commits', 1) % remembered, table.concat(changed, ' '))
  end
  return 1
end

-- The records are false for a process that is too far behind.
function calls.news()
  local remembered, known, seen = tonumber(take()), tonumber(take()), tonumber(take())
  local notes, records, sent, commits = {}, {}, {}, count('commits')
  -- A server that came back from an older copy would give the same numbers to other articles.
  if seen > commits or known > count('notes') then
    redis.call('UNLINK', key)
    return redis.error_reply('LOST it has gone back to older tables')
  end
  for n = known + 1, count('notes') do notes[#notes + 1] = get('note:' .. n) end
  if commits - seen > remembered then return { notes, false, commits } end
  for n = seen + 1, commits do
    for field in get('changed:' .. n % remembered):gmatch('%S+') do
      if not sent[field] then sent[field], records[#records + 1] = true, get(field) end
    end
  end
  return { notes, table.concat(records), commits }
end

function calls.keep()
  redis.call('EXPIRE', key, take())
  while taken < #ARGV do redis.call('HDEL', key, take()) end
  return 1
end

if get('token') ~= ARGV[1] then return redis.error_reply('LOST it has lost the tables') end
return calls[ARGV[2]]()
