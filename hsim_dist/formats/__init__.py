"""Outside file formats: trees and tables in, exports out."""
