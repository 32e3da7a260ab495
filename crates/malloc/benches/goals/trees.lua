-- Builds and drops binary trees.
local function tree(depth)
    if depth == 0 then return {} end
    return { tree(depth - 1), tree(depth - 1) }
end

local kept = tree(14)
for _ = 1, 100 do tree(12) end
print(#kept)
