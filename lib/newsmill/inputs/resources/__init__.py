"""Resources for analysis: Wikipedia, topic trees and thesauri."""
