// Package chart draws runs and clouds of points as PNG or SVG. The time that it
// takes to draw a curve does not grow with the curve's length.
package chart
