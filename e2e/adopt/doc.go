// Package adopt tests the first steps of a new user: init, check and the recipes.
package adopt
