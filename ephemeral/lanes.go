package ephemeral

// lane keeps one kind of work from waiting behind another.
type lane int

const (
	launches lane = iota
	nudges
	protections
	deletions
	removals
	inquiries
	laneCount
)

func (launch) lane() lane     { return launches }
func (nudge) lane() lane      { return nudges }
func (protect) lane() lane    { return protections }
func (deletePod) lane() lane  { return deletions }
func (deregister) lane() lane { return removals }
func (lookUp) lane() lane     { return inquiries }
func (survey) lane() lane     { return inquiries }

// More launches in flight than this are a burst.
const burstLaunches = 8

// The most calls in flight in each lane, and the most while a burst of launches needs the servers.
// Nudges do not give way: they finish launches, and it is in a burst that Secrets come late.
var (
	laneWidths  = [laneCount]int{launches: maxLaunching, nudges: 16, protections: 16, deletions: 48, removals: 32, inquiries: 16}
	burstWidths = [laneCount]int{launches: maxLaunching, nudges: 16, protections: 2, deletions: 4, removals: 4, inquiries: 2}
)

type lanes struct {
	queued  [laneCount][]action
	running [laneCount]int
}

func (l *lanes) add(actions []action) {
	for _, a := range actions {
		l.queued[a.lane()] = append(l.queued[a.lane()], a)
	}
}

// dispatch starts what the widths allow.
func (l *lanes) dispatch(start func(action)) {
	widths := &laneWidths
	for i := range laneCount {
		for len(l.queued[i]) > 0 && l.running[i] < widths[i] {
			start(l.queued[i][0])
			l.queued[i][0], l.queued[i] = nil, l.queued[i][1:]
			l.running[i]++
		}
		if l.running[launches] > burstLaunches {
			widths = &burstWidths
		}
	}
}
