-- A note starts with its state:
--   L<token>   a load holds the lease
--   A          MySQL has no such row
--   E          a client emptied the collection, or removed the field. Where Redis
--              owns the value it stands from the first write on, with fields as for W
--   C<fields>  we loaded it; these hash fields are NULL (each between NUL bytes)
--   W<fields>  a client wrote to it, so it is not refreshed; these fields are absent
--   P<fields>  the same, of a key that had no TTL
--   N, X       a write is under way on a new key, or on one that should have been loaded
-- A field rule's note is a hash of such notes, each followed by its deadline:
-- "f<field>" for one field, and "*" for the whole. There C means that every row
-- is in, and C<expiry> or F<expiry> that we made the key and nothing changed it.
--
-- A "want" says what is asked of a key: "k" the key, "h<fields>" those hash
-- fields, "f<field>" one field of a field rule, "*" all of them.
local call, try = redis.call, redis.pcall
local clock

local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

local function by_field(want)
  local kind = want:byte()
  return kind == 102 or kind == 42
end

local function read_note(name, want)
  if not by_field(want) then
    local note = try('GET', name)
    return type(note) == 'string' and note or ''
  end
  local note = try('HGET', name, want)
  return type(note) == 'string' and tonumber(note:sub(-13)) > now() and note:sub(1, -14) or ''
end

-- A life of 0 is for ever. The result is an error table when Redis refuses.
local function write_note(name, want, note, life)
  if not by_field(want) then
    return life > 0 and try('SET', name, note, 'PX', life) or try('SET', name, note)
  end
  local left = call('PTTL', name)
  if left > 0 and call('HLEN', name) >= 200000 then
    call('UNLINK', name)
    left = -2
  end
  local result = try('HSET', name, want, note .. (life > 0 and now() + life or 9999999999999))
  if life == 0 then
    try('PERSIST', name)
  elseif left ~= -1 and left < life then
    try('PEXPIRE', name, life)
  end
  return result
end

local function clear_note(name, want)
  return by_field(want) and call('HDEL', name, want) or call('DEL', name)
end

-- The fields of an "h" want that the key lacks, each between NUL bytes; or ''.
local function missing_fields(key, want)
  local missing = ''
  for field in want:sub(2):gmatch('%Z+') do
    if try('HEXISTS', key, field) == 0 then
      missing = missing .. field .. '\0'
    end
  end
  return missing == '' and '' or '\0' .. missing
end
