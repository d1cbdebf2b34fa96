package deadletter

// Summarize spares a test the letters that fill a summary.
var Summarize = summarize
