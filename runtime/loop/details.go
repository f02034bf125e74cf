package loop

import "slices"

// ArmedColumn names the column of a log that is 1 while the outputs are on, -1 for a
// tick that found a fault and switched them off, and otherwise 0.
const ArmedColumn = "armed"

// DetailColumns names what follows [Columns] in a log that is to be replayed:
// [ArmedColumn] and [GoalColumns]; and with an estimator, the dead-reckoned states at
// the last arming, each measurement, and the time at which each was taken.
func DetailColumns(states, measurements []string) []string {
	columns := append([]string{ArmedColumn}, GoalColumns(states)...)
	if len(measurements) == 0 {
		return columns
	}
	return slices.Concat(columns, suffixed(states, ".from"), measurements, suffixed(measurements, ".t"))
}

// GoalColumns names the columns of a log that give the goal.
func GoalColumns(states []string) []string { return suffixed(states, ".goal") }

func suffixed(names []string, suffix string) (columns []string) {
	for _, name := range names {
		columns = append(columns, name+suffix)
	}
	return columns
}

// withDetails returns the log's row for a step that began with the outputs on, or off.
func (k *Tick) withDetails(driving bool) []float64 {
	if !k.config.Details {
		return k.row
	}
	var armed float64
	if k.frame.Armed {
		armed = 1
	} else if driving {
		armed = -1
	}
	row := append(append(k.row, armed), k.config.Controller.Goal()...) // there is room
	if k.config.Estimator == (direct{}) {
		return row
	}
	row = append(row, k.from...)
	for _, y := range k.frame.Y {
		row = append(row, y.Value)
	}
	for _, y := range k.frame.Y {
		row = append(row, y.Time)
	}
	return row
}
