package loop

// ArmedColumn names the column of a log that is 1 while the outputs are on, -1 for a
// tick that found a fault and switched them off, and otherwise 0.
const ArmedColumn = "armed"

// DetailColumns names what must follow [Columns] in a log of real outputs, for the run
// to be replayed: [ArmedColumn], and with an estimator each measurement, the time at
// which it was taken, and the state from which the tick was last armed.
func DetailColumns(states, measurements []string) []string {
	columns := []string{ArmedColumn}
	for _, name := range measurements {
		columns = append(columns, name, name+".t")
	}
	for i := 0; len(measurements) > 0 && i < len(states); i++ {
		columns = append(columns, states[i]+".from")
	}
	return columns
}
