// Package report presents a result twice from one description: as plain text,
// and as one HTML page that needs no network, no script and no other file.
//
// Every string is text. Nothing that a user named can become markup.
package report
