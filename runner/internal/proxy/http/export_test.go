package http

var ReadOpening = readOpening
