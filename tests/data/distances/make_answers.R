# Writes two made-up tables with gaps, and R's distances between their rows. Run it in this folder.
set.seed(1)
n <- 9
with_gaps <- function(column) replace(column, sample(n, 2), NA)

# Rounded, so that ranks tie. No value is 0: R's Canberra distance takes 0/0 for a gap.
complete <- matrix(round(rnorm(n * 12, 1, 2)) + 0.5, n, dimnames = list(letters[1:n], LETTERS[1:12]))
numbers <- apply(complete, 2, with_gaps)
present <- numbers * (numbers > 1)
mixed <- data.frame(
  colour = with_gaps(factor(sample(c("red", "green", "None"), n, TRUE))),
  weight = with_gaps(round(rexp(n), 2)),
  smokes = with_gaps(sample(c(TRUE, FALSE), n, TRUE)),
  children = sample(0:1, n, TRUE),
  flat = 3,
  size = with_gaps(ordered(sample(c("S", "M", "XL"), n, TRUE), c("S", "M", "L", "XL", "XXL")))
)
write.csv(complete, "complete.csv")
write.csv(numbers, "numbers.csv")
write.csv(mixed, "mixed.csv", row.names = FALSE)

one_minus <- function(x, method) as.dist(1 - cor(t(x), method = method, use = "pairwise"))
answers <- list(
  euclidean = dist(numbers),
  cityblock = dist(numbers, "manhattan"),
  chebyshev = dist(numbers, "maximum"),
  canberra = dist(numbers, "canberra"),
  correlation = one_minus(numbers, "pearson"),
  spearman = one_minus(numbers, "spearman"),
  gower = cluster::daisy(numbers, "gower"),
  standardized = dist(scale(numbers)),
  jaccard_above_1 = dist(present, "binary"),
  spearman_complete = one_minus(complete, "spearman"),
  gower_ordered = cluster::daisy(mixed, "gower"),
  gower_from_csv = cluster::daisy(read.csv("mixed.csv", stringsAsFactors = TRUE), "gower")
)
write.csv(sapply(answers, as.vector), "answers.csv", row.names = FALSE)
