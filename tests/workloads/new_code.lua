-- Keeps LuaJIT's compiler busy: each turn loads a function that is new, and runs it until it is hot.
-- Prints a line for every hundred functions.
io.stdout:setvbuf("line")
for turn = 1, math.huge do
    local sum = assert(loadstring(([[
        local sum = 0
        for i = 1, 3000 do
            if i %% 3 == 0 then sum = sum + %d else sum = sum + i end
        end
        return sum]]):format(turn)))()
    assert(sum == 1000 * turn + 3000000)
    if turn % 100 == 0 then print(turn) end
end
