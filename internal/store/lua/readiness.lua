-- Gives 1 when Redis holds what is wanted, 0 when it is known to be absent, and
-- otherwise nil and the note. A key of another type is not ours: it is what it is.
local function readiness(key, name, want)
  local kind = want:sub(1, 1)
  if kind == 'f' and try('HEXISTS', key, want:sub(2)) ~= 0 then
    return 1
  end
  local exists = call('EXISTS', key)
  local missing = exists == 1 and kind == 'h' and missing_fields(key, want)
  if exists == 1 and (kind == 'k' or missing == '') then
    return 1
  end
  local note = read_note(name, want)
  local state = note:sub(1, 1)
  if kind == 'f' then
    local whole = read_note(name, '*'):sub(1, 1)
    if state == 'A' or state == 'E' or whole == 'A' or whole == (exists == 1 and 'C' or 'E') then
      return 0
    end
  elseif state == 'A' or state == 'E' and exists == 0 then
    return exists
  elseif missing then
    for field in missing:gmatch('%Z+') do
      if not note:find('\0' .. field .. '\0', 1, true) then
        return nil, note
      end
    end
    return 1
  elseif exists == 1 and (state == 'C' or call('TYPE', key).ok ~= 'hash') then
    return 1
  end
  return nil, note
end
