// Package driver reads a robot's sensors and drives its motors.
//
// Each chip has a struct of settings, in which zero means the default. A sensor's Open method checks the settings, finds
// the chip and starts it. Outputs are opened together by [OpenOutputs], and any process can stop them with [SwitchOff].
//
// Opening may allocate and wait. Read, Set and Halt never allocate or sleep, even when they fail, and make a bounded
// number of bus transfers. Their errors are this package's variables or the bus's own, so the caller adds the name.
package driver
