# Groups records.
[range(60000) | {id: ., customer: "customer \(. * 7919 % 5003)", amount: (. % 97)}]
| group_by(.customer) | map({customer: .[0].customer, total: map(.amount) | add}) | length
