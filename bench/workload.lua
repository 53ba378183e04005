-- A mix of calls, tables, strings, patterns and the compiler. usage: lua workload.lua ROUNDS SEED
local rounds, state = tonumber(arg[1]), tonumber(arg[2])
local function random(limit)
    state = (state * 1103515245 + 12345) % 2147483648
    return state // 65536 % limit + 1
end

local function tree(depth)
    return depth == 0 and {} or { tree(depth - 1), tree(depth - random(math.min(depth, 2))) }
end

local function size(node)
    return node[1] and 1 + size(node[1]) + size(node[2]) or 1
end

local Account = {}
Account.__index = Account
function Account:add(amount)
    self.balance = self.balance + amount
    return self.balance
end

local total = 0
for _ = 1, rounds do
    total = total + size(tree(10))
    local words, accounts = {}, {}
    for i = 1, 300 do
        words[i] = ("%d:%s"):format(random(1000), ("ab"):rep(random(4)))
    end
    table.sort(words, function(a, b) return a > b end)
    for number, name in table.concat(words, " "):gmatch("(%d+):(%a+)") do
        accounts[name] = accounts[name] or setmetatable({ balance = 0 }, Account)
        total = total + accounts[name]:add(tonumber(number)) % 7 + #name:gsub("b", "cc"):upper()
    end
    for i = 1, 20 do
        total = total + load(("local a = %d for i = 1, 9 do a = a * 3 %% 11 end return a"):format(i))()
    end
    local numbers = coroutine.wrap(function()
        for i = 1, 200 do coroutine.yield(math.floor(math.sqrt(i) * random(9))) end
    end)
    for _ = 1, 200 do total = total + numbers() end
end
print(total)
