# Writes the R fixtures of this folder: Rscript make_fixtures.R (needs ape).
library(ape)
points <- c(a = 0, b = 1, c = 10, d = 12, e = 30)
hc <- hclust(dist(points), "average")
complete <- hclust(dist(points), "complete")

saveRDS(hc, "single.rds")
saveRDS(hclust(dist(unname(points)), "average"), "unlabelled.rds", compress = "xz")
saveRDS(list(first = hc, complete, failed = NULL, more = list(x = hc, y = hc)), "mixed.rds")
saveRDS(list(same = hc, same = complete), "clash.rds", version = 2)
saveRDS(as.dendrogram(hc), "dendrogram.rds")
relabelled <- function(labels) modifyList(hc, list(labels = labels))
saveRDS(
  list(
    factor = relabelled(factor(c("e", "d", "c", "b", "a"))),
    integer = relabelled(11:15),
    deferred = relabelled(as.character(11:15)),
    named = relabelled(c(p = "NA", q = "007", r = "Z\u00fcrich", s = "a b", t = "=1")),
    two = hclust(dist(c(x = 0, y = 3)))
  ),
  "labels.rds"
)
frame <- data.frame(points)
fit <- lm(points ~ 1)
helper <- function(x) x + 1
runs <- list(hc, complete)
save(hc, frame, fit, helper, runs, file = "workspace.RData")

write.csv(cbind(hc$merge, height = hc$height), "merge.csv")
write.csv2(data.frame(hc$merge, hc$height), "merge_csv2.csv")
write.table(data.frame(hc$merge, hc$height), "merge_table.txt")
write.csv(hc$labels, "leaves.csv")
write.nexus(list(average = as.phylo(hc), complete = as.phylo(complete)), file = "ape.nex")
