// Package failover is a seeded simulation of the real agent, server and plugin kit in virtual
// time. It kills each of them at any step, and drops, repeats and delays their messages, with two
// servers and with agents that go on running after they are deposed. An auditor watches every
// write to the cluster and to the cloud. Of every twelve seeds, one buys in waves, and two each
// replace nodes, follow the utilisation policy, and keep to a queue's quota.
//
// PLIMSOLL_SEEDS chooses the seeds: a count, as in 10000, or a range, as in 2000-2999. A seed fixes
// the settings, the groups and the odds of each fault. It does not fix the order in which Go runs
// goroutines, which decides where each fault strikes and how the workload changes. So a failure
// prints a journal of its run, and may take -count to repeat.
package failover
