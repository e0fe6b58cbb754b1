package server

import "time"

// firstRetry is the wait after a round that a provider or the agent could not do its part in.
const firstRetry = 500 * time.Millisecond

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}
