# Settings that give idle nodes up sooner, for `plimsoll simulate --compare`.
scale-down-unneeded-time: 1m
scale-down-delay-after-add: 1m
