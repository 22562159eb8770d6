package ephemeral

import "time"

// Settings are what the planner needs of the values.
type Settings struct {
	ConfigURL string
	// NamePrefix starts each runner's name, and is this installation's alone.
	NamePrefix string
	// Bounds gives minRunners and maxRunners at a time, and when they next change: zero for never.
	Bounds func(now time.Time) (minRunners, maxRunners int, next time.Time)
	// Retiring means that the bounds are 0 for an uninstall, which is no limit to warn of.
	Retiring bool

	TemplateHash string
	// Templates counts the main template and its fallbacks.
	Templates     int
	FallbackAfter time.Duration
	// StartTimeout is how long a pod may take to start.
	StartTimeout time.Duration

	// WarmPercent adds idle runners in proportion to the running jobs.
	WarmPercent    int
	ScaleDownDelay time.Duration
	// ProbeEvery starts a runner that often while there is none; 0 is never.
	ProbeEvery time.Duration

	// Seed picks the runners' names.
	Seed uint64
}
