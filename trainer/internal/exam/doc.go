// Package exam holds what the test at the end of training shares with
// verification: drawing cases, and reading their outcomes.
package exam
