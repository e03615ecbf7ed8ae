"""The two compiled loops: walking trees and summing randomization draws."""
